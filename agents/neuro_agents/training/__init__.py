"""What all trainers share: settings, the loop, validation, and the folder of a run."""
