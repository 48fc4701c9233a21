"""The networks and the devices they run on. Only `weights` can be imported without torch."""
