"""The slopes and the noise, put together from what the other parts say."""
