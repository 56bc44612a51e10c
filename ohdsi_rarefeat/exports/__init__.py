"""Our results in the forms that other OHDSI tools take."""
