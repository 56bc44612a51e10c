# The items of TRIPOD+AI. `in` names the sections that supply an item, if the column in `needs` has a value.
# `add` is what the authors must then add, and `else` is what they must do otherwise.
1, 2: {topic: Title and abstract, in: [findings], add: Write both from the findings.}
3a–c, 4: {topic: "Clinical context, intended use, known inequalities and aims"}
5a: {topic: Where the data comes from, in: [methods], add: "Why this database, and whom it represents."}
5b: {topic: Dates of entry and follow-up, in: [cohort, methods]}
6a: {topic: Care setting and centres}
6b: {topic: Who was eligible, in: [cohort, methods]}
6c: {topic: Treatments given}
"7": {topic: Preparation and quality checks, in: [data], add: Whether quality differs between social groups.}
8a: {topic: The outcome and its horizon, in: [methods], add: "Why this outcome, and how well its codes capture it."}
8b, 8c: {topic: "Who judged the outcome, and blinding"}
9a, 9b: {topic: "Candidate predictors, their definition and timing", in: [data, groups, methods]}
9c: {topic: Who judged the predictors}
"10": {topic: Study size, in: [cohort, methods], add: Why this size is enough.}
"11": {topic: Missing data, in: [data]}
12a: {topic: How the data was split, in: [methods]}
12b: {topic: The form of the predictors, in: [methods]}
12c: {topic: "Models, tuning and internal validation", in: [methods], add: "Why these models, and how each tunes itself."}
12d, 23b: {topic: Differences between centres, else: "Not examined at one site. Run a network study, or say so."}
12e: {topic: Measures of performance, in: [methods, prediction]}
12f, 24: {topic: Updating the model, else: Say that no model was updated.}
12g: {topic: How predictions were computed, in: [models], needs: coefficients.coefficient}
"13": {topic: Class imbalance, in: [methods], add: "For a plugin's model, any weighting or resampling. Built-in models correct their risks for theirs."}
"14": {topic: Fairness}
"15": {topic: What the model outputs, in: [prediction], add: The threshold that practice would use.}
"16": {topic: Training against validation data, in: [methods]}
17, 18a–e, 19: {topic: "Ethics, funding, interests, protocol, registration, access to data, public involvement"}
18f: {topic: The analysis code, in: [methods], add: Where the study file is published.}
20a: {topic: Flow of participants, in: [cohort]}
20b: {topic: Their characteristics, in: [cohort, data], add: Treatments.}
20c: {topic: Predictors in training against validation data}
"21": {topic: Persons and events in each analysis, in: [cohort, data], needs: splits.cases}
"22":
  topic: The full model
  in: [models]
  needs: coefficients.coefficient
  add: "Terms of reuse, and the file of any model that is not linear."
  else: "Publish the model. Those that have a JSON form are under results/models."
23a: {topic: Performance with intervals, in: [prediction], add: Performance in key subgroups.}
"25": {topic: Interpretation}
"26": {topic: Limitations, in: [findings], add: Those of the database and its coding.}
27a–c: {topic: "Use in practice, and further research"}
