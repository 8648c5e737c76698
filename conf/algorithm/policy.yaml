function: ""  # package:function. It gives an action, odds for each pass, or None to stop.
observation: Autophase  # What the function is given. For [A,B] it gets a dictionary.
rollout: greedy  # Or sampled, or beam.
steps: 45  # The most actions in a roll-out.
width: 4  # How many roll-outs are sampled side by side, or are kept in the beam.
name: ""  # Tells apart several policies in one sweep.
lookahead: 32  # How many candidates may await their scores.
