"""The one compiled loop that trains vectors to predict words."""
