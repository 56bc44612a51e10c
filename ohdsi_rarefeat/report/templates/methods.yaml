tests: Intervals are at 95%. Tests are two-sided, and the p values shown are not adjusted for their number.

findings: >-
  Only the groups of the primary selection can be confirmed. Their risk ratios on the validation persons are tested by
  Holm's method at a family-wise error of 5%, in which a group with too few persons for a ratio also counts as a test.
  If the selector tests its groups on the training persons, Holm's method gets 2.5%, and the other 2.5% goes to the
  groups that pass the selector's test and whose validation ratio points the same way.
