"""One job from start to end, a module each."""
