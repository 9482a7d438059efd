"""Pictures of plain arrays and edge lists."""
