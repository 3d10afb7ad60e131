"""The model that a new user starts on: SigLIP 2 under small fitted heads."""
