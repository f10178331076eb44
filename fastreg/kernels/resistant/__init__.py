"""Fits that withstand spikes: finding them on a copy of each fit's rows, and summing the reweighted rows."""
