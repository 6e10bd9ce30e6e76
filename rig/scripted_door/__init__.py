"""A door that records every request and answers as it is told, for faults that a real door will not give."""

from rig.scripted_door._answers import Answer, Early, Endless, Gate, HangUp, Reply, Request, Silence
from rig.scripted_door._door import ScriptedDoor

__all__ = ["Answer", "Early", "Endless", "Gate", "HangUp", "Reply", "Request", "ScriptedDoor", "Silence"]
