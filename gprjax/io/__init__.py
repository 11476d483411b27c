"""Files: tables, instrument exports, models and CADET simulations."""
