"""Work made of several runs. `plan.py` turns a config into cells, and `study.py` runs them."""
