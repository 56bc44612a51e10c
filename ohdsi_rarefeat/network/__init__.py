"""Network studies: writes the package that each site runs, and pools what the sites send back."""
