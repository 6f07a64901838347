"""How a plan learns from one series, and the futures that it draws."""
