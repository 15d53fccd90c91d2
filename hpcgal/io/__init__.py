"""Tables, snapshots, results and plot style."""
