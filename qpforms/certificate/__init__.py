"""What a point and its multipliers prove. Nothing here knows which solver found them."""
