"""Making the rows that a model takes from long logs, files of labels and earlier rows."""
