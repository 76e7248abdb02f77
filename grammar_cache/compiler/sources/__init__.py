"""Each kind of constraint as grammar source for the engines that can enforce it, best first."""
