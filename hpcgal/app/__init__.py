"""What all runs share: settings, arguments, progress and the output folder."""
