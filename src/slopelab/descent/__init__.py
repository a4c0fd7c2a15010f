"""Objectives, optimizers, solvers and stopping rules. textbook.py is the introduction."""
