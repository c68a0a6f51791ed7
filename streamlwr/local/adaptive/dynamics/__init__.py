"""What the history of the inputs adds to the relation."""
