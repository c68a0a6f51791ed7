"""From several predictions and their variances to one calibrated distribution."""
