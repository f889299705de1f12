"""What every benchmark needs: inputs, checks, timing, child processes and reports."""
