# In the format of notionalpha-gauntlet, for `gauntlet run --policy`: an agent whose model is at Hugging Face.
# With HF_TOKEN set on the host, the broker makes the calls and the agent never holds the token.
network_allow:
  - https://router.huggingface.co:443

fs_read_only: [/usr, /lib, /etc]
fs_read_write: [/tmp]
