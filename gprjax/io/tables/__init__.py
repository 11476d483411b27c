"""Tables of measurements: reading them, and deciding what each row and column is."""
