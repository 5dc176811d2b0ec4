<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>local.deskmate.Deskmate</id>
  <name>Deskmate</name>
  <summary>Work on a project with a local model</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <description>
    <p>
      Open a project folder and chat with a model on your own Ollama. Every file change and code run that
      the model proposes is shown first, as a diff or a listing, for you to accept or reject.
    </p>
    <p>Once a model is installed, Deskmate works offline.</p>
  </description>
  <launchable type="desktop-id">deskmate.desktop</launchable>
  <provides>
    <binary>deskmate</binary>
  </provides>
  <content_rating type="oars-1.1"/>
  <releases>
    <release version="0.1.0" date="2027-01-02"/>
  </releases>
</component>
