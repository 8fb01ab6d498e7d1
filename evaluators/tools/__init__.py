"""How the agent used its tools."""
