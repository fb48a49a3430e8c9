"""Work made of many fits."""
