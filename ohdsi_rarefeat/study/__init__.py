"""What a user does with a study: extract, check, list its queries, export its cohorts, run it."""
