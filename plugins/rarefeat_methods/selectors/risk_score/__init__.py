"""The selector `risk_score`, a step a module: teacher, lesson, parts, confirmation."""

from rarefeat_methods.selectors.risk_score.selector import RiskScore

__all__ = ["RiskScore"]
