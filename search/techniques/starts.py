"""Short pipelines to start from, which were tuned on the training set.

They take about half the time of clang's pipeline, and usually give smaller code. They are split
into actions, so a change reruns only the actions after it. Cheap passes share an action, as copying
the module between actions costs as much as a pass.
"""

from search.techniques.edits import Actions

_OPENING = (
    "module(inferattrs,function(lower-expect,simplifycfg,sroa,early-cse),ipsccp,globalopt)",
    "cgscc(inline,function-attrs,"
    "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg))",
    "module(elim-avail-extern,argpromotion,deadargelim,globaldce)",
)
STARTS: dict[str, Actions] = {
    "instructions": (
        *_OPENING,
        "module(function(jump-threading,gvn-hoist,sccp),mergefunc)",
        "function(dse,slp-vectorizer,memcpyopt,speculative-execution)",
        "function(gvn<no-pre>,adce)",
        "iroutliner",
        "function(typepromotion,instcombine<no-verify-fixpoint>)",
        "simplifycfg-late",
    ),
    "size": (
        *_OPENING,
        "simplifycfg-late",
        "function(memcpyopt,dse,loop(loop-deletion))",
        "iroutliner",
        "function(aggressive-instcombine,jump-threading,typepromotion)",
        "mergefunc",
        "simplifycfg-speculate",
    ),
}
