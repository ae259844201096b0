"""From the files that a command is given to rows that an estimator takes."""
