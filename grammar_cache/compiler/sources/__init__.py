"""Each kind of constraint as grammar source for the engines that can hold it, best first."""
