"""Real daemons, brokers and the local door under seeded faults, judged by a checker. See docs/chaos.md."""
