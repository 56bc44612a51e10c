"""Concept sets, cohort rules and attrition."""
