"""Many runs from one file of settings, and the tables that compare them."""
