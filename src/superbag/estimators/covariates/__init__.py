"""Learning from what is known of whole bags, such as age and stage, beside the score of their instances."""
