"""Live sleep staging at the bedside."""
