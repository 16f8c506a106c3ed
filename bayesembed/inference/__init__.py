"""The engines, and the driver that runs their chains."""
