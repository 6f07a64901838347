"""How a plan learns from one series, and the scenarios that it draws."""
