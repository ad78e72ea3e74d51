"""The study `typology`, which probes frozen models and trains none."""
