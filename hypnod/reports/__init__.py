"""Sleep statistics, plots and exports."""
