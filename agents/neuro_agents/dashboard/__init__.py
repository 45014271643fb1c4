"""The web dashboard of `neuro-envs serve`. The games run on the server, and the page only draws what it is sent."""
