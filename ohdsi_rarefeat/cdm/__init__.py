"""Reading an OMOP database, and loading files into one."""
