# A model without weights, in $prefix/tiny, for vLLM, SGLang and Dynamo.
conda_install python=3.12.15
pip_install
HF_HOME=$prefix/downloads "$prefix/bin/python" .ci/programs/model.py "$prefix/tiny"
