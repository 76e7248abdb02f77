"""`railbed batch`: answer a file of requests. A run can be killed and resumed at any moment."""
