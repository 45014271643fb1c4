"""Our environments in the forms that other libraries want. Each file imports its library."""
