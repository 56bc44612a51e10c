covariates:
  age: (years − 65) / 20
  age_squared: age²
  age_cubed: age³
  female: 1 or 0
  white: 1 or 0
  black: 1 or 0
  hispanic: 1 or 0
  chads2: the CHADS2 score / 6
  cha2ds2_vasc: the CHA2DS2-VASc score / 9

tests: Intervals are at 95%. Tests are two-sided, and not adjusted for their number.
