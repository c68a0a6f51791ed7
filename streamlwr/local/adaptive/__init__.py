"""The self-tuning model: a ladder of local fits, drift, the clock and calibration."""
