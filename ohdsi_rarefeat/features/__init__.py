"""Code matrices, record windows and covariates."""
