"""The work behind `setup`, `service` and `doctor`."""
