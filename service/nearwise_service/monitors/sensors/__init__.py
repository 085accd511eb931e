"""A monitor's soft sensors: lab values in, and estimates out."""
