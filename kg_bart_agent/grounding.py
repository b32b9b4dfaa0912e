from kg_bart_agent.values import *
def best_match(r,p): return NO_PASSAGE
